// Work on a stream that a thread of the driver does.
#pragma once

// A forked child has none of its parent's threads.
void host_work_forget(void);

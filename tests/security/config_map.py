import itertools
import shutil


class ConfigMap:
    """A folder that changes as the kubelet changes a mounted ConfigMap: by swapping `..data`."""

    def __init__(self, folder, text):
        self._folder, self._versions, self._current = folder, itertools.count(), None
        self.write(text)
        self.path = folder / "policy.yaml"
        self.path.symlink_to("..data/policy.yaml")

    def write(self, text):
        before, self._current = self._current, self._folder / f"..{next(self._versions)}"
        self._current.mkdir(parents=True)
        (self._current / "policy.yaml").write_text(text)
        (self._folder / "..data_tmp").symlink_to(self._current.name)
        (self._folder / "..data_tmp").rename(self._folder / "..data")
        if before:
            shutil.rmtree(before)

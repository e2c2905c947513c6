import re

from tools import go_programs


def test_the_receivers_own_tests_pass():
    # Its build leaves most of what these import in Go's cache.
    go_programs.collector()
    flags = [*go_programs.FLAGS, "-vet=off", "-count=1", "-timeout=4m", "-v"]
    said = go_programs.go("test", *flags, "./...", cwd=go_programs.RECEIVER)
    assert re.search(r"^--- PASS: TestOneAgentFeedsThreeSignals", said, re.MULTILINE)

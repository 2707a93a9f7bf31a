"""What tests need to run a process as the user nobody."""
import pytest

NOBODY = 65534
AS_NOBODY = [f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
needs_root = pytest.mark.needs_root

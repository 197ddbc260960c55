import re
import threading
import time

import pytest

from device.diagnose.doctor.checks import attempt, run_all
from device.diagnose.doctor.services import check_service
from device.messages.errors import ProbeResult


@pytest.mark.parametrize(
    ("left_s", "said"), [(-92, r"was 9\d s past"), (-0.2, r"was \d+ s past"), (0.3, r"in \d")]
)
def test_a_check_that_is_out_of_time_gets_a_true_figure(left_s, said):
    over = threading.Event()
    (check,) = run_all({"slow": over.wait}, time.monotonic() + left_s)
    over.set()
    assert check.code == "timeout" and re.search(said, check.detail) and "-" not in check.detail


@pytest.mark.parametrize(("text", "seconds", "code"), [("fine", 3.1, "slow"), ("heard 9000 ms", 0.1, "")])
def test_a_service_is_slow_by_its_time_whatever_its_text(text, seconds, code):
    assert attempt("asr", lambda: check_service("asr", lambda: ProbeResult(text, seconds))).code == code

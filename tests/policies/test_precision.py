"""torch's switches for a GPU are set around a policy's call, and then put back. They can be read without a GPU."""

import pytest

from simgate.policies.precision import full_precision
from tests.support.devices import switched

pytestmark = pytest.mark.isaac
TASKS_OWN = ("tf32", "tf32", True)


@pytest.mark.parametrize(("device_name", "inside"), [("cuda:0", ("ieee", "ieee", False)), ("cpu", TASKS_OWN)])
def test_a_tasks_own_switches_are_overridden_on_a_gpu_and_come_back_even_after_an_error(device_name, inside):
    from torch.backends import cuda, cudnn

    def switches():
        return cuda.matmul.fp32_precision, cudnn.rnn.fp32_precision, cudnn.benchmark

    with (
        switched(cuda.matmul, "fp32_precision", "tf32"),
        switched(cudnn.conv, "fp32_precision", "ieee"),
        switched(cudnn, "benchmark", True),
    ):
        with pytest.raises(ZeroDivisionError), full_precision(device_name):
            assert switches() == inside
            raise ZeroDivisionError
        assert switches() == TASKS_OWN

"""ONNX Runtime for the tests: the installed one, or that of the Python which ONNXRUNTIME_PYTHON names.

Old releases need NumPy 1, which the framework does not run on. So that Python runs this file, as a server.
"""

import functools
import os
import pickle
import subprocess
import sys

import numpy as np
import onnxruntime


@functools.lru_cache(maxsize=4)
def _session(content):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])


def _run_here(content, inputs):
    session = _session(content)
    return session.run(None, {wanted.name: x for wanted, x in zip(session.get_inputs(), inputs, strict=True)})


def _pack(arrays):
    return [(x.tobytes(), x.dtype.str, x.shape) for x in arrays]


def _unpack(packed):
    return [np.frombuffer(data, dtype).reshape(shape) for data, dtype, shape in packed]


@functools.cache
def _server(python):
    return subprocess.Popen([python, "-I", __file__], stdin=subprocess.PIPE, stdout=subprocess.PIPE)


def run(content, *inputs):
    """The outputs of the .onnx file of these bytes."""
    if "ONNXRUNTIME_PYTHON" not in os.environ:
        return _run_here(content, inputs)
    server = _server(os.environ["ONNXRUNTIME_PYTHON"])
    pickle.dump((content, _pack(inputs)), server.stdin)
    server.stdin.flush()
    answer = pickle.load(server.stdout)
    assert not isinstance(answer, str), answer
    return _unpack(answer)


if __name__ == "__main__":
    while sys.stdin.buffer.peek(1):
        content, packed = pickle.load(sys.stdin.buffer)
        try:
            answer = _pack(_run_here(content, _unpack(packed)))
        except Exception as error:
            answer = str(error)
        pickle.dump(answer, sys.stdout.buffer)
        sys.stdout.buffer.flush()

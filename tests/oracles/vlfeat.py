"""VLFeat through ctypes (Debian's libvlfeat1): an oracle and a peer, never part of the product."""

import ctypes
import ctypes.util
from ctypes import c_double, c_int, c_size_t, c_void_p

import numpy as np

PATH = ctypes.util.find_library("vl")
FLOAT = 1
DETECTORS = ("dog", "hessian", "hessian-laplace", "harris-laplace", "multiscale-hessian", "multiscale-harris")


def call(name, *arguments, returns=None):
    function = getattr(ctypes.CDLL(PATH), name)
    function.restype = returns
    converted = [
        a.ctypes.data_as(c_void_p) if isinstance(a, np.ndarray) else c_size_t(a) if isinstance(a, int) else a
        for a in arguments
    ]
    result = function(*converted)
    return c_void_p(result) if returns is c_void_p else result


def floats(array):
    return np.ascontiguousarray(array, np.float32)


def liop(patches):
    extractor, out = (call("vl_liopdesc_new_basic", 41, returns=c_void_p), np.zeros((len(patches), 144), np.float32))
    for row, patch in zip(out, floats(patches), strict=True):
        call("vl_liopdesc_process", extractor, row, patch)
    call("vl_liopdesc_delete", extractor)
    return out


def fisher(x, codebook):
    size, width = codebook.means.shape
    out = np.zeros(2 * size * width, np.float32)
    parts = [floats(array) for array in (codebook.means, codebook.variances, codebook.weights)]
    call("vl_fisher_encode", out, FLOAT, parts[0], width, size, *parts[1:], floats(x), len(x), c_int(3))
    return out


def vlad(x, means):
    nearest = np.linalg.norm(x[:, None] - means, axis=2).argmin(1)
    out, assignments = np.zeros(means.size, np.float32), floats(np.eye(len(means))[nearest])
    call(
        "vl_vlad_encode",
        out,
        FLOAT,
        floats(means),
        means.shape[1],
        len(means),
        floats(x),
        len(x),
        assignments,
        c_int(2),
    )
    return out


def dense_sift(grey, step):
    """With 5 px cells and its quick flat window."""
    sift = call(
        "vl_dsift_new_basic", c_int(grey.shape[1]), c_int(grey.shape[0]), c_int(step), c_int(5), returns=c_void_p
    )
    fields = ctypes.cast(sift, ctypes.POINTER(c_int))
    fields[13] = 1  # useFlatWindow: its setter, like the getters below, is an inline function
    call("vl_dsift_process", sift, floats(grey))
    count, data = fields[16], ctypes.cast(sift, ctypes.POINTER(c_void_p))[10]
    out = np.ctypeslib.as_array(ctypes.cast(data, ctypes.POINTER(ctypes.c_float)), (count, 128)).copy()
    call("vl_dsift_delete", sift)
    return out


def detect(grey, detector):
    """Rows of (x, y, sigma), strongest first."""
    finder = call("vl_covdet_new", c_int(DETECTORS.index(detector) + 1), returns=c_void_p)
    call("vl_covdet_put_image", finder, floats(grey / 255), grey.shape[1], grey.shape[0])
    call("vl_covdet_set_peak_threshold", finder, c_double(1e-9))
    call("vl_covdet_detect", finder)
    count = call("vl_covdet_get_num_features", finder, returns=c_size_t)
    data = ctypes.cast(call("vl_covdet_get_features", finder, returns=c_void_p), ctypes.POINTER(ctypes.c_float))
    found = np.ctypeslib.as_array(data, (count, 10)).copy()
    call("vl_covdet_delete", finder)
    found = found[found[:, 6] > 0] if detector != "dog" else found  # the others also report saddles and edges
    return found[np.argsort(-np.abs(found[:, 6])), :3]

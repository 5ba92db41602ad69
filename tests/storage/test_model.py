import pickle

import numpy as np
import pytest

import cvi_batch
from cvi_batch import InputError
from cvi_batch.imaging.photo import Photo
from cvi_batch.storage.model import BUNDLED, load_model
from cvi_batch.storage.tensors import pack, unpack
from tests.helpers import QUICK, ROOT, leg


def test_training_twice_gives_the_same_file(store, model, tmp_path):
    cvi_batch.train(store, tmp_path / "again", settings=QUICK)
    assert (tmp_path / "again").read_bytes() == model.read_bytes()


def test_arrays_come_back_whatever_their_memory_order():
    turned = np.arange(6.0).reshape(2, 3).T
    np.testing.assert_array_equal(unpack(pack({}, {"x/y": turned}), "it")[1]["x/y"], turned)


def test_a_file_whose_arrays_are_not_its_methods_is_refused(model, tmp_path):
    header, arrays = unpack(model.read_bytes(), "it")
    del arrays["bands/svm/bias"]
    (tmp_path / "m").write_bytes(pack(header, arrays))
    with pytest.raises(InputError, match="not those that its method fits"):
        load_model(tmp_path / "m")


def test_the_severity_classifier_sees_45_values(model):
    loaded = load_model(model)
    assert len(loaded.fitted.severity.scaling.selected) == 45
    assert loaded.predict(loaded.method.describe(Photo(leg(5).pixels))).findings["band"] == "ulcer"


@pytest.mark.parametrize(
    ("harm", "message"),
    [
        (lambda data: data[:-100], "cut short"),
        (lambda data: data[:-9] + bytes([data[-9] ^ 1]) + data[-8:], "checksum"),
        (lambda data: data.replace(b'version\\": 2', b'version\\": 9'), "format 9"),
        (lambda data: pickle.dumps({}), "not a cvi-batch model"),
    ],
)
def test_a_bad_model_file_is_refused_with_its_cause(model, tmp_path, harm, message):
    (tmp_path / "m").write_bytes(harm(model.read_bytes()))
    with pytest.raises(InputError, match=message):
        load_model(tmp_path / "m")


@pytest.mark.parametrize("name", BUNDLED)
def test_a_bundled_model_fits_todays_features_and_carries_its_figures(name):
    header, _ = unpack((ROOT / f"cvi_batch/models/{name}.safetensors").read_bytes(), name)
    bundled = load_model(name)
    assert tuple(header["features"]) == bundled.method.layout.features
    assert bundled.classes == ("mild", "moderate", "severe")
    assert (bundled.trained_on["images"], bundled.figures["protocol"]) == (221, "grouped")

import pytest

from tests.helpers import cli, folder_of, jpeg


@pytest.fixture
def extract(tmp_path):
    def extract(*paths, **more):
        source = folder_of(tmp_path / "in", dict.fromkeys(paths, jpeg()) | more)
        return cli("extract", source, "--store", tmp_path / "s", "--method", "lrpm", "--scheduler", "sync")

    return extract


@pytest.mark.parametrize("split", ["validation", "Training", "test_set", "val2017", "Fold 3", "hold-out", "Testing"])
def test_a_folder_that_names_a_split_is_no_class(extract, split):
    assert "Classes: 2 ear, 1 eye." in extract(f"{split}/ear/1.jpg", "train/ear/1.jpg", "train/eye/1.jpg").stderr


def test_hidden_files_and_folders_are_no_training_data(extract):
    hidden = [".ipynb_checkpoints/1.jpg", "C1/.trashed-18-9.jpg", ".old/C6/1.jpg", "C1/.1.jpg"]
    log = extract("C1/1.jpg", "C4/1.jpg", "C6/1.jpg", "Unlabelled/1.jpg", *hidden).stderr
    assert "Classes: 1 mild, 2 severe, 1 unlabelled." in log
    assert "Passed over: 2 system file, 2 hidden." in log


@pytest.mark.parametrize(
    ("path", "cause"), [("unsure/1.jpg", "but for unsure"), ("C1/C6/1.jpg", "different severities")]
)
def test_a_folder_whose_class_is_not_certain_is_an_error(extract, path, cause):
    done = extract("C1/1.jpg", "C4/1.jpg", path)
    assert (done.exit_code, cause in done.stderr) == (2, True)


def test_photos_that_a_manifest_leaves_out_are_counted(extract):
    log = extract("a.jpg", "b.jpg", **{"manifest.csv": "path,label\na.jpg,C4"}).stderr
    assert "Passed over: 1 not in the manifest." in log

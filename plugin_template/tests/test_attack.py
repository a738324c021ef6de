import torch

from undermark import attack
from undermark.models import load_model
from undermark.testing import check_attack, save_tiny_model


def test_it_is_installed_and_conforms():
    check_attack("low-rank")


def test_each_matrix_keeps_its_share_of_the_rank(tmp_path):
    model = save_tiny_model(tmp_path / "model")
    attack("low-rank", model, tmp_path / "cut", settings={"keep": 0.25})
    cut = load_model(str(tmp_path / "cut"), "auto")
    ranks = {int(torch.linalg.matrix_rank(each)) for each in cut.parameters() if each.dim() == 2}
    assert ranks == {cut.config.hidden_size // 4}

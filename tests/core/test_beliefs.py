import math

import pytest
import torch
from scipy import stats

from uqrl.core.beliefs import Belief, ClassBelief
from uqrl.core.distributions import Atoms, GaussianMixture


def test_the_parts_add_up_to_the_variance_of_the_pooled_draws():
    values = torch.randn(5, 3, 7, generator=torch.Generator().manual_seed(0))
    pooled = values.transpose(0, 1).flatten(1)
    torch.testing.assert_close(Belief(Atoms(values)).total, pooled.var(dim=1, correction=0))


def test_risk_is_each_draws_own_averaged():
    belief = Belief(Atoms(torch.tensor([[0.0, 2.0], [10.0, 16.0]])))
    assert (belief.mean, belief.epistemic, belief.aleatoric) == (7, 36, 5)
    assert belief.risk("cvar:0.5") == 5
    assert belief.risk("cvar:0.5", maximize=False) == 9


def test_log_prob_is_that_of_the_mixture_over_draws():
    draws = GaussianMixture(torch.tensor([[0.0], [3.0]]), variances=torch.tensor([[1.0], [4.0]]))
    density = (stats.norm.pdf(1) + stats.norm.pdf(1, 3, 2)) / 2
    assert Belief(draws).log_prob(1.0) == pytest.approx(math.log(density))


def test_disagreement_about_a_class_is_epistemic_and_a_shared_coin_is_aleatoric():
    belief = ClassBelief(torch.tensor([[[1, 0], [0.5, 0.5]], [[0, 1], [0.5, 0.5]]]))
    assert belief.epistemic.tolist() == pytest.approx([math.log(2), 0])
    assert belief.aleatoric.tolist() == pytest.approx([0, math.log(2)])
    assert belief.log_prob([0, 1]).tolist() == pytest.approx([-math.log(2)] * 2)

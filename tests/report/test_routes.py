import numpy as np
from matplotlib.figure import Figure

from uqrl.report.routes import plot_routes


def test_each_move_is_an_arrow_in_its_direction():
    visits = np.zeros((1, 4, 4))
    visits[0, 0, 1] = visits[0, 1, 2] = 1  # right from the top left, then down
    ax = plot_routes(["S.", "#G"], visits, ax=Figure().add_subplot())
    tips = [arrow.get_xy()[0] for arrow in ax.patches]
    np.testing.assert_allclose(tips, [[0.8, 0], [1, 0.8]], atol=1e-9)

import numpy as np

from rankfill._validation.nested import nested_minimum


def test_a_fold_has_no_say_in_its_own_choice():
    losses, folds = np.array([[0, 0, 2, 2], [5, 5, 1, 1.0]]), np.array([0, 0, 1, 2])
    assert nested_minimum(losses, folds, 3) == [1, 0, 0, 0]

import pytest

pytest.register_assert_rewrite("support", "beside_torch")


@pytest.fixture
def seeded():
    """Each test gets the same values, whichever ran before it."""
    import beside_torch

    beside_torch.reseed()

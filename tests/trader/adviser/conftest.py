import pytest

from trader.adviser.charts import Chart, built


@pytest.fixture(scope="session")
def adviser(trained, planted, tmp_path_factory):
    assert trained.has_edge
    return built(trained, planted, tmp_path_factory.mktemp("export"))


@pytest.fixture
def chart(adviser, tmp_path):
    """Gives a chart at the open of a bar in which a flat account goes long, and the lots that it wants."""
    lots = adviser.decisions["lots"]
    bar = lots.index[(lots > 0.5) & (lots.shift() <= 0) & (adviser.market.times[lots.index].hour < 18)][0]

    def make(inputs=None, **values):
        files = tmp_path / str(len(list(tmp_path.iterdir())))
        files.mkdir()
        made = Chart(adviser, files, inputs, **values)
        made.open_bar(bar)
        return made

    make.wanted = make().tick()
    assert make.wanted > 0.5
    return make

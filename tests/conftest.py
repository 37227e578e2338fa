import pytest

from tests.scoring.forked import run_isolated


@pytest.fixture(params=["simgpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def device(request):
    """The name of a device that can die. A test that takes it runs in a process of its own."""
    return request.param


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    arguments = {name: pyfuncitem.funcargs[name] for name in pyfuncitem._fixtureinfo.argnames}
    if "device" in arguments or pyfuncitem.get_closest_marker("isolated"):
        run_isolated(pyfuncitem.obj, *arguments.values(), device=arguments.get("device", "cpu"))
        return True
    return None

"""The tools of all the installed apps, as one module for a worker to serve.

Named one by one, an app whose `tools` module has nothing to do with toolq would stop the worker.
"""

from importlib import import_module

from toolq.django.conf import tools_modules
from toolq.tools.decorator import MODULE_TOOLS

_modules = {name: vars(import_module(name)) for name in tools_modules()}
globals().update(
    {f"{module}.{name}": value for module in _modules for name, value in _modules[module].items()}
)
globals()[MODULE_TOOLS] = [tool for each in _modules.values() for tool in each.get(MODULE_TOOLS, ())]

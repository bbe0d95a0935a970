"""The Mako templates under kernels/, with their compiled code kept on disk.

Parsing those of one forecast takes half a second. Mako's own cache goes by the files' dates, and
raises if its folder is unusable or damaged.
"""

import functools
import marshal
import sys
import threading
from importlib import resources
from types import ModuleType
from typing import Any

import mako
from mako.template import ModuleTemplate, Template

from . import disk_cache

# Mako keeps one weak record for each name, which a second, discarded copy would take with it.
_loading = threading.Lock()


class _Lookup:
    """What Mako asks for the files that a template includes. All have paths from the root."""

    def adjust_uri(self, uri: str, relative_to: str | None) -> str:
        return uri

    def get_template(self, uri: str) -> Any:
        return load(uri)


def load(uri: str) -> Any:
    """The template at a path such as "/cpu/gemm.cl"."""
    with _loading:
        return _load(uri)


@functools.cache
def _load(uri: str) -> Any:
    text = (resources.files("rmat_kernels") / uri.lstrip("/")).read_text("utf-8")
    path = disk_cache.path_of("templates", sys.version, mako.__version__, uri, text)
    code = disk_cache.read(path)
    if code is None:
        code = marshal.dumps(compile(Template(text, uri=uri).code, uri, "exec"))
        disk_cache.write(path, code)
    module = ModuleType(uri)
    exec(marshal.loads(code), vars(module))
    return ModuleTemplate(module, lookup=_Lookup())

"""Gives conda-forge's llama.cpp dot products that use the processor's vector instructions.

That build is for the oldest x86-64, and spends nearly all its time in a dozen functions. conda-forge's Ollama carries
the same functions, from the same library (ggml), compiled once for each generation of processors. The dynamic linker
binds llama.cpp to those when they are preloaded. Ollama itself is never run.

Only the dot products can be shared: their arguments are plain arrays in GGUF's block formats, while the rest of ggml
changes from version to version. So what is preloaded is a copy of Ollama's library that exports nothing else.
"""

import io
import platform
import subprocess
import sys
import tempfile
import zlib
from pathlib import Path

from perdure.core.errors import PerdureError, require_extra
from perdure.infra import kernel_check, programs

_VARIANTS = "libggml-cpu-*.so"
# The table is filled by llama.cpp as it starts, and the dot products read it.
_EXPORTS = ("ggml_backend_score", "ggml_table_f32_f16", *(kernel.name for kernel in kernel_check.KERNELS))
_VISIBILITY_OFFSET = 5  # of st_other in an Elf64_Sym
_HIDDEN = 2  # STV_HIDDEN


def are_needed(prefix: Path) -> bool:
    """Whether the llama.cpp in this prefix gains by them. Arm always has vector instructions."""
    if (sys.platform, platform.machine()) != ("linux", "x86_64"):
        return False
    has_own_variants = any(prefix.glob(f"*/{_VARIANTS}"))
    return not has_own_variants


def install() -> list[Path]:
    """The libraries to choose from, one for each generation of processors. They are made on first use."""
    checksum = zlib.crc32(" ".join(_EXPORTS).encode())
    folder = programs.cache() / f"kernels-{checksum:08x}"
    if not folder.exists():
        require_extra("elftools", "local")
        originals = programs.prefix("ollama-0.24") / "lib/ollama"
        try:
            with programs.world_readable(), programs.locked(folder.with_suffix(".lock")):
                if not folder.exists():
                    _copy_variants(originals, folder)
        except OSError as error:
            raise PerdureError(f"Could not write {folder}: {error.strerror}. Check PERDURE_CACHE.") from error
    return sorted(folder.glob(_VARIANTS))


def choose(prefix: Path, variants: list[Path]) -> Path:
    """The best variant for this processor, once it has given the same results as the llama.cpp in this prefix."""
    # In a process of its own, since a library that does not fit may crash whoever calls it.
    command = [sys.executable, "-I", kernel_check.__file__, str(prefix / "lib"), *map(str, variants)]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if done.returncode:
        reason = done.stderr.strip().rpartition("\n")[2] or f"the check ended with code {done.returncode}"
        raise PerdureError(
            f"The vector kernels do not fit the llama.cpp in {prefix} ({reason}). "
            "Set local.server to a build of your own."
        )
    return Path(done.stdout.strip())


def preload(prefix: Path, variant: Path, environment: dict[str, str]) -> dict[str, str]:
    """The environment in which the programs of this prefix use the variant."""
    # LD_PRELOAD ends a path at a space, so it gets the bare name and LD_LIBRARY_PATH gets the folder.
    libraries = [variant.name, environment.get("LD_PRELOAD")]
    folders = [str(variant.parent), str(prefix / "lib"), environment.get("LD_LIBRARY_PATH")]
    return environment | {
        "LD_PRELOAD": ":".join(filter(None, libraries)),
        "LD_LIBRARY_PATH": ":".join(filter(None, folders)),
    }


def _copy_variants(originals: Path, folder: Path) -> None:
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        staged = Path(scratch, "kernels")
        staged.mkdir()
        for original in originals.glob(_VARIANTS):
            (staged / original.name).write_bytes(_hide_other_symbols(original.read_bytes()))
        staged.rename(folder)


def _hide_other_symbols(library: bytes) -> bytes:
    from elftools.elf.elffile import ELFFile
    from elftools.elf.sections import SymbolTableSection

    table = ELFFile(io.BytesIO(library)).get_section_by_name(".dynsym")
    assert isinstance(table, SymbolTableSection)
    copy = bytearray(library)
    for index, symbol in enumerate(table.iter_symbols()):
        is_defined = symbol["st_shndx"] != "SHN_UNDEF"
        if is_defined and symbol.name not in _EXPORTS:
            entry = table["sh_offset"] + index * table["sh_entsize"]
            copy[entry + _VISIBILITY_OFFSET] = _HIDDEN
    return bytes(copy)

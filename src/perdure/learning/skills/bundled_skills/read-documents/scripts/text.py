"""Print the text of a .docx, .pptx or .xlsx file. It runs in a sandbox, so it uses only the standard library."""

from __future__ import annotations

import posixpath
import sys
from xml.etree.ElementTree import Element, ParseError, fromstring
from zipfile import BadZipFile, ZipFile

_SPACING = {"tab": " ", "br": " ", "cr": " ", "p": "\n"}
# Deleted and moved-away text, properties, a drawing's second copy, and phonetic guides.
_SKIPPED = ("del", "moveFrom", "pPr", "Fallback", "rPh")


def local(name: str) -> str:
    return name.rpartition("}")[2]


def text_of(node: Element) -> str:
    tag = local(node.tag)
    if tag in _SKIPPED:
        return ""
    if tag == "t":
        return node.text or ""
    if tag == "tr":
        return "\t".join(" ".join(text_of(cell).split()) for cell in node.findall("{*}tc")) + "\n"
    return "".join(map(text_of, node)) + _SPACING.get(tag, "")


def linked(archive: ZipFile, part: str) -> dict[str, str]:
    """The parts that one refers to, by their ids."""
    folder, name = posixpath.split(part)
    path = f"{folder}/_rels/{name}.rels"
    if path not in archive.namelist():
        return {}
    targets = {link.attrib["Id"]: link.attrib["Target"] for link in fromstring(archive.read(path))}
    return {key: posixpath.normpath(posixpath.join(folder, target)).lstrip("/") for key, target in targets.items()}


def in_order(archive: ZipFile, part: str, tag: str) -> list[tuple[Element, str]]:
    """Slides and sheets are listed in one part. The numbers in their files' names are not their order."""
    targets = linked(archive, part)
    entries = fromstring(archive.read(part)).findall(f"./*/{{*}}{tag}")
    return [(entry, targets[value]) for entry in entries for key, value in entry.items() if key.endswith("}id")]


def print_remarks(archive: ZipFile, part: str, kinds: tuple[str, ...]) -> None:
    for path in linked(archive, part).values():
        name = posixpath.basename(path)
        if name.startswith(kinds) and path in archive.namelist():
            text = text_of(fromstring(archive.read(path))).strip()
            if text:
                print(f"[{name}] {text}")


def print_document(archive: ZipFile) -> None:
    print(text_of(fromstring(archive.read("word/document.xml"))))
    print_remarks(archive, "word/document.xml", ("header", "footer", "footnotes", "endnotes", "comments"))


def print_slides(archive: ZipFile) -> None:
    for number, (_, path) in enumerate(in_order(archive, "ppt/presentation.xml", "sldId"), 1):
        print(f"## Slide {number}\n{text_of(fromstring(archive.read(path))).strip()}")
        print_remarks(archive, path, ("notesSlide",))


def column_of(reference: str) -> int:
    column = 0
    for letter in reference.rstrip("0123456789"):
        column = column * 26 + ord(letter) - ord("A") + 1
    return column


def value_of(cell: Element, strings: list[str]) -> str:
    value = cell.findtext("{*}v") or ""
    formula = cell.findtext("{*}f")
    if cell.get("t") == "s" and value:
        return strings[int(value)]
    if formula and not value:
        return f"={formula}"
    return value or text_of(cell)


def print_sheets(archive: ZipFile) -> None:
    strings = []
    if "xl/sharedStrings.xml" in archive.namelist():
        strings = [text_of(entry) for entry in fromstring(archive.read("xl/sharedStrings.xml"))]
    for sheet, path in in_order(archive, "xl/workbook.xml", "sheet"):
        print(f"## Sheet {sheet.get('name')} ({sheet.get('state', 'visible')})")
        for row in fromstring(archive.read(path)).findall(".//{*}row"):
            values: list[str] = []
            for cell in row.findall("{*}c"):
                values += [""] * (column_of(cell.get("r", "")) - 1 - len(values))  # empty cells are not stored
                values.append(" ".join(value_of(cell, strings).split()))
            print("\t".join(values))
        print_remarks(archive, path, ("comment",))


def main(path: str) -> None:
    printers = {
        "word/document.xml": print_document,
        "ppt/presentation.xml": print_slides,
        "xl/workbook.xml": print_sheets,
    }
    try:
        with ZipFile(path) as archive:
            parts = printers.keys() & set(archive.namelist())
            if not parts:
                raise BadZipFile("it has no document in it")
            printers[parts.pop()](archive)
    except (OSError, BadZipFile, ParseError) as error:
        sys.exit(f"Cannot read {path} as .docx, .pptx or .xlsx: {error}. It may be an older format, or encrypted.")


if __name__ == "__main__":
    main(sys.argv[1])

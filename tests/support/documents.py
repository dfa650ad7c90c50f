"""Office files, as their libraries write them."""

import io


def _saved(document):
    document.save(content := io.BytesIO())
    return content.getvalue()


def spreadsheet(rows):
    import openpyxl

    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    return _saved(book)


def letter(heading, paragraph, cells):
    import docx

    document = docx.Document()
    document.add_heading(heading)
    for cell, text in zip(document.add_table(1, len(cells)).rows[0].cells, cells, strict=True):
        cell.text = text
    document.add_paragraph(paragraph)
    return _saved(document)


def slides(title, notes):
    import pptx

    deck = pptx.Presentation()
    slide = deck.slides.add_slide(deck.slide_layouts[0])
    slide.shapes.title.text = title
    slide.notes_slide.notes_text_frame.text = notes
    return _saved(deck)

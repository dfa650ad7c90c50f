"""The reference page is made from the commands' help."""

from perdure.cli.main import build_app


def without_help(app, label):
    if not app.help:
        yield label
    if app.default_command:
        for argument in app.assemble_argument_collection(parse_docstring=True):
            is_flag = argument.field_info.kind is argument.field_info.KEYWORD_ONLY
            if is_flag and argument.show and not argument.parameter.help:
                yield f"{label} {argument.name}"
    for name in app:
        if not name.startswith("-"):
            yield from without_help(app[name], f"{label} {name}")


def test_every_command_and_flag_has_help():
    assert list(without_help(build_app(), "perdure")) == []

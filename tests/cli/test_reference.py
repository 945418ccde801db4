from tests.cli import reference


def test_the_reference_is_up_to_date():
    assert reference.PAGE.read_text() == reference.page(), "run `python -m tests.cli.reference`"


def test_every_command_and_option_has_help():
    for context in reference.contexts():
        assert context.command.help, context.command_path
        assert [option.name for option in context.command.params if not option.help] == []

"""A project's labelling config, which may be askwise's or a team's own."""

import re
from collections.abc import Iterable
from xml.etree import ElementTree

from askwise.service.errors import InputError
from askwise.service.serialization.label_studio import Form, choice_of

_NEEDS = (
    'needs one <Choices choice="multiple"> for a <Text> in its labelling config; '
    "leave out --project to have a project made"
)


class LabellingConfig:
    def __init__(self, xml: str, project: str) -> None:
        parser = ElementTree.XMLParser(target=ElementTree.TreeBuilder(insert_comments=True))
        try:
            self._root = ElementTree.fromstring(xml, parser)
        except ElementTree.ParseError as error:
            raise InputError(f"{project} has an unreadable labelling config: {error}") from None
        texts = {
            text.get("name"): field[1]
            for text in self._root.iter("Text")
            if (field := re.fullmatch(r"\$(\w+)", text.get("value", "")))
        }
        fitting = [
            each
            for each in self._root.iter("Choices")
            if each.get("choice") == "multiple" and each.get("toName") in texts
        ]
        if len(fitting) > 1:
            fitting = [each for each in fitting if each.get("name") == "labels"]
        if len(fitting) != 1:
            raise InputError(f"{project} {_NEEDS}")
        self._choices = fitting[0]
        to_name = self._choices.attrib["toName"]
        self.form = Form(self._choices.get("name", ""), to_name, texts[to_name])

    def offering(self, labels: Iterable[str]) -> str | None:
        """The config with a choice for each of these too, or None if it lacks none."""
        if self._choices.get("value") == "$choices":
            return None
        offered = {each.get("alias") or each.get("value") for each in self._choices.iter("Choice")}
        lacking = [name for name in dict.fromkeys(labels) if name not in offered]
        for name in lacking:
            ElementTree.SubElement(self._choices, "Choice", choice_of(name))
        return ElementTree.tostring(self._root, encoding="unicode") if lacking else None

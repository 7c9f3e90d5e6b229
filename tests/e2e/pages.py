"""Reads the Markdown pages: their fenced blocks, the commands in them, their links and their headings."""

import re
import shlex
from collections import Counter
from typing import NamedTuple

from harness import PROJECT

FENCE = re.compile(r"^( *)```(\w*)\n(.*?)^\1```$", re.MULTILINE | re.DOTALL)
SPAN = re.compile(r"`([^`]+)`")
ASSIGNMENT = re.compile(r"[A-Z_][A-Z0-9_]*=")


class Block(NamedTuple):
    where: str
    language: str
    text: str


class Command(NamedTuple):
    where: str
    variables: dict
    words: list
    quiet: bool  # its standard output goes to a file or a pipe
    shown: list  # the lines of output under it, in a transcript


def commands_in(where, line, shown=()):
    """The simple commands of one line of shell."""
    lexer = shlex.shlex(re.sub(r"(^|\s)#.*", "", line), posix=True, punctuation_chars=True)
    lexer.whitespace_split, lexer.commenters = True, ""
    words, variables, quiet = [], {}, False
    for word in [*lexer, ";"]:
        if word in (";", "&&", "||", "|"):
            if words or variables:
                yield Command(where, variables, words, quiet or word == "|", shown)
            words, variables, quiet = [], {}, False
        elif word == ">" or quiet:
            quiet = True
        elif ASSIGNMENT.match(word) and words in ([], ["export"]):
            variables.update([word.split("=", 1)])
        else:
            words.append(word)


def commands_of(block):
    """Each line of an `sh` block is shell. In any other, only those after a prompt are."""
    if block.language == "sh":
        for line in block.text.replace("\\\n", " ").splitlines():
            yield from commands_in(block.where, line)
    else:
        for exchange in re.split(r"^\$ ", block.text, flags=re.MULTILINE)[1:]:
            line, *shown = exchange.splitlines()
            yield from commands_in(block.where, line, shown)


class Page:
    def __init__(self, path):
        self.path = path
        self.name = str(path.relative_to(PROJECT))
        text = path.read_text()
        self.prose = FENCE.sub("", text)
        self.blocks = [
            Block(f"{self.name}:{text.count(chr(10), 0, match.start()) + 1}", match[2], match[3])
            for match in FENCE.finditer(text)
        ]

    def __repr__(self):
        return self.name

    def spans(self):
        return [" ".join(span.replace("\\|", "|").split()) for span in SPAN.findall(self.prose)]

    def links(self):
        """The file and the anchor of each link within the project."""
        for target in re.findall(r"\]\(([^)\s]+)\)", SPAN.sub("code", self.prose)):
            if not re.match(r"[a-z]+:", target):
                file, _, anchor = target.partition("#")
                yield (self.path.parent / file).resolve() if file else self.path, anchor

    def anchors(self):
        """As GitHub makes them from the headings."""
        seen = Counter()
        for heading in re.findall(r"^#+ (.*)", self.prose, re.MULTILINE):
            anchor = re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")
            yield f"{anchor}-{seen[anchor]}" if seen[anchor] else anchor
            seen[anchor] += 1


PAGES = {path: Page(path) for path in sorted([*PROJECT.glob("*.md"), *PROJECT.glob("docs/**/*.md")])}

"""Turns a file's bytes into data."""

import json
import re
from collections import Counter
from collections.abc import Hashable
from pathlib import Path
from typing import Any

import yaml
from django.core.exceptions import ValidationError


class _Loader(yaml.CSafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        # PyYAML would keep the last of two `rules:`, and drop the first without a word.
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    raise yaml.MarkedYAMLError(problem=f"{key.value} is given twice", problem_mark=key.start_mark)
                seen.add(key.value)
        return super().construct_mapping(node, deep)


_Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda _, node: node.value)  # 2022-06-28 stays text


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    for key, count in Counter(key for key, _ in pairs).most_common(1):
        if count > 1:
            raise ValueError(f"{key} is given twice")
    return dict(pairs)


def _without_comments(text: str) -> str:
    """Editors' settings have comments and trailing commas. Strings and line numbers stay as they are."""
    for extra in (r"//[^\n]*|/\*.*?\*/", r",(?=\s*[]}])"):
        text = re.sub(rf'("(?:[^"\\]|\\.)*")|{extra}', lambda m: m[1] or "\n" * m[0].count("\n"), text, flags=re.S)
    return text


def read_file(path: Path) -> Any:
    try:
        data = path.read_bytes()
        if path.suffix.lower() in (".json", ".jsonc"):
            text = _without_comments(data.decode(json.detect_encoding(data)))
            return json.loads(text, object_pairs_hook=_without_repeats)
        return yaml.load(data, _Loader)
    except OSError as error:
        raise ValidationError(f"{error.strerror}.") from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else "?"
        raise ValidationError(f"line {line}: {error.problem} {error.context or ''}".rstrip() + ".") from None
    except (yaml.reader.ReaderError, UnicodeDecodeError):
        raise ValidationError("This is not UTF-8 text. Save it as UTF-8.") from None
    except json.JSONDecodeError as error:
        raise ValidationError(f"line {error.lineno}: This is not valid JSON: {error.msg}.") from None
    except (ValueError, RecursionError) as error:
        raise ValidationError(f"{error}.") from None

import pytest

from kerneldiff.errors import InputError
from kerneldiff.options import Options
from kerneldiff.sources.index.pipconfig import index_settings
from tests.support.fixtures import write_files


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.delenv("PIP_CONFIG_FILE")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "user"))
    monkeypatch.setenv("XDG_CONFIG_DIRS", str(tmp_path / "machine"))
    return tmp_path


def test_each_place_overrides_the_one_before(home, monkeypatch):
    def index_url(**options):
        return index_settings(Options(**options)).index_url

    write_files(home, {"user/pip/pip.conf": "[global]\nindex-url = user\n"})
    assert index_url() == "user"
    write_files(home, {"chosen.conf": "[global]\nindex_url = chosen\n"})
    monkeypatch.setenv("PIP_CONFIG_FILE", str(home / "chosen.conf"))
    assert index_url() == "chosen"
    write_files(home, {"machine/pip/pip.conf": "[install]\nindex-url = for-install\n"})
    assert index_url() == "for-install"
    monkeypatch.setenv("PIP_INDEX_URL", "variable")
    assert index_url() == "variable"
    assert index_url(index_url="flag") == "flag"


def test_values_are_read_as_pip_reads_them(home, monkeypatch):
    text = "[global]\r\nextra-index-url =\r\n a%20\r\n b c\r\ncert = ~/ca.pem\r\nfind-links = d\r\n"
    write_files(home, {"user/pip/pip.conf": text.encode("utf-8-sig")})
    monkeypatch.setenv("PIP_DEFAULT_TIMEOUT", "90")
    settings = index_settings(Options(find_links=("e",)))
    assert (settings.extra_index_urls, settings.find_links) == (("a%20", "b", "c"), ("e", "d"))
    assert (settings.cert, settings.timeout, settings.no_index) == (f"{home}/ca.pem", 90, True)


def test_a_broken_file_is_named_but_not_quoted(home):
    write_files(home, {"user/pip/pip.conf": "index-url = https://ada:s3cret@example.com"})
    with pytest.raises(InputError, match=r"user/pip/pip\.conf is not a valid INI file$"):
        index_settings(Options())

"""What signing in through the company's provider leaves in the database."""

from tests.console.test_company_sign_in import callback, company  # noqa: F401
from tests.oauth.test_grants import sql
from tests.support.console import Session


def test_only_a_finished_sign_in_makes_a_session_and_none_prolongs_it(company):  # noqa: F811
    browser, ends = Session(company), "SELECT expire_date FROM django_session"
    back = callback(company, browser, {"sub": "1"})
    assert sql(company, ends) == []
    assert browser.get(back).headers["Cross-Origin-Opener-Policy"] == "unsafe-none"
    [end] = sql(company, ends)
    assert browser.get(back).status_code == 400
    browser.get("company/")
    assert sql(company, ends) == [end]

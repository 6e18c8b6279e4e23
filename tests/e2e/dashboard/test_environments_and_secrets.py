"""The pages of environments and of secrets."""

import pytest
from playwright.sync_api import expect
from support.dashboard import (
    ADMIN_KEY,
    answer,
    enter,
    expect_fit,
    open_in_playground,
    press_run,
    rows,
    stored_request,
    stored_text,
)
from support.jobs import COLD
from support.packages import fill_folder, pip_variables, wheel
from support.service import Service


@pytest.fixture(scope="module")
def keyed():
    service = Service(*COLD, "--allow-host", "api.test")
    wheels = fill_folder(service.directory / "wheels", wheel("helper", "1.5"))
    service.env = pip_variables(PIP_NO_INDEX="1", PIP_FIND_LINKS=wheels, CORDON_API_KEY=ADMIN_KEY)
    service.client.key = ADMIN_KEY
    with service:
        yield service


def test_an_environment_is_built_used_rebuilt_and_deleted_by_an_admin(tab, keyed, user):
    page = enter(tab, keyed.client, "environments")
    page.get_by_label("Name").fill("data")
    page.get_by_label("Packages").fill("\ufeff# From a file\r\nhelper  # the one\r\n\r\n")
    tab.button("Build").click()
    expect(tab.card("Installed").locator("td")).to_have_text(["helper", "1.5"])
    expect(tab.card("Build log")).to_contain_text("Successfully installed")

    admin = keyed.client
    admin.put("/secrets/MY_TOKEN", {"value": "sk-hidden", "hosts": ["api.test"]}).expect(200)
    settings = {"environment": "data", "secrets": ["MY_TOKEN"], "network": {"allow": ["api.test"]}}
    job = admin.execute("true", language="bash", **settings)
    open_in_playground(tab, job)
    assert stored_request(admin, press_run(tab, admin)) == stored_request(admin, job)

    tab.visit("environments/data")
    page.get_by_label("Packages").fill("helper\nnot-there")
    tab.button("Rebuild").click()
    answer(page, "Rebuild")
    expect(page.locator(".heading .status")).to_have_text("failed")
    failed = keyed.client.get("/environments/data").json
    expect(page.locator(".notice")).to_contain_text(failed["error"])
    expect(page.locator(".notice")).to_contain_text("Runs get the last version")
    expect(tab.card("Build log")).to_contain_text(failed["log"].splitlines()[-1])
    expect_fit(page)

    tab.button("Sign out").click()
    enter(tab, user, "environments")
    expect(rows(page)).to_contain_text(failed["error"])
    expect(tab.button("Build")).to_have_count(0)
    rows(page).click()
    expect(tab.card("Build log")).to_contain_text("not-there")
    expect(page.get_by_role("main").get_by_role("button")).to_have_count(0)

    tab.button("Sign out").click()
    enter(tab, keyed.client, "environments/data")
    tab.button("Delete environment").click()
    answer(page, "Delete")
    expect(page.get_by_text("No environments yet")).to_be_visible()


def test_a_secret_is_set_replaced_and_deleted_and_its_value_is_not_kept(tab, user):
    page = enter(tab, user, "secrets")
    page.get_by_label("Name").fill("MY_TOKEN")
    page.get_by_label("Value").fill("sk-hidden")
    page.get_by_label("Hosts").fill("https://api.test/path")
    page.keyboard.press("Enter")
    expect(page.locator("form").get_by_role("alert")).to_contain_text("hosts")
    page.get_by_label("Hosts").fill("api.test, api.test:8443")
    page.keyboard.press("Enter")
    expect(page.locator(".items li")).to_contain_text("MY_TOKENapi.test")
    expect(page.get_by_label("Value")).to_have_value("")
    assert "sk-hidden" not in page.content() + stored_text(page) + "".join(tab.requested)
    first = user.get("/secrets/MY_TOKEN").json
    assert len(first["hosts"]) == 2

    tab.button("Change MY_TOKEN").click()
    page.keyboard.type("sk-other\n")
    answer(page, "Replace")
    expect(page.locator(".items li")).to_contain_text("changed")
    second = user.get("/secrets/MY_TOKEN").json
    assert (second["hosts"], second["headers"]) == (first["hosts"], first["headers"])
    expect_fit(page)

    tab.button("Delete MY_TOKEN").click()
    answer(page, "Delete")
    expect(page.get_by_text("This key has no secrets")).to_be_visible()

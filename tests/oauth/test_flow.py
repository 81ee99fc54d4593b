def test_a_token_acts_as_its_member_and_the_log_names_the_client(flow):
    assert flow.connect().execute("return 6 * 7").value == 42
    auditor = flow.tenant.with_new_key("--role", "auditor")
    [execution] = auditor.rows("executions/")
    assert (execution["caller_name"], execution["client"]) == (flow.session.username, "Editor")

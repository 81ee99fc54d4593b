# A tenant to copy. The server and `apply` must both be able to import its toolset, so start the server with:
#
#   PYTHONPATH=$PWD/examples make run
#
# and then, in another terminal:
#
#   source .venv/bin/activate
#   export PYTHONPATH=$PWD/examples
#   codemode apply examples/starter.yaml
#   codemode key create starter
tenant: starter

sources:
  - {name: my, kind: python, toolset: "starter_toolset:toolset"}

  # An MCP server of your own:
  # - name: crm
  #   kind: mcp
  #   url: https://crm.example/mcp
  #   headers: {Authorization: "Bearer ${CRM_TOKEN}"}

policies:
  default:
    timeout_ms: 15000
    max_tool_calls: 50
    always_visible: [my_convert_temperature]
  read-only:
    rules:
      - {tools: "*", when: "effect != 'read'", action: deny}

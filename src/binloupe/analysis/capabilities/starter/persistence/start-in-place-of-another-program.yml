rule:
  meta:
    name: start in place of another program
    namespace: persistence
    authors:
      - binloupe
    scopes:
      static: function
      dynamic: unsupported
    att&ck:
      - Persistence::Event Triggered Execution::Image File Execution Options Injection [T1546.012]
    binloupe/term: IFEO injection
    binloupe/severity: medium
  features:
    - and:
      - match: write to the registry
      - string: /Image File Execution Options/i
      - string: /^Debugger$/i

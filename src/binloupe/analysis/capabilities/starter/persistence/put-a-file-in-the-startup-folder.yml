rule:
  meta:
    name: put a file in the Startup folder
    namespace: persistence
    authors:
      - binloupe
    scopes:
      static: function
      dynamic: unsupported
    att&ck:
      - Persistence::Boot or Logon Autostart Execution::Registry Run Keys / Startup Folder [T1547.001]
    mbc:
      - Persistence::Registry Run Keys / Startup Folder [F0012]
    binloupe/term: autostart persistence
    binloupe/severity: medium
  features:
    - and:
      - or:
        - match: write to a file
        - and:
          - match: open or create a file
          - api: fprintf
        - match: copy or move a file
      - string: /Start Menu\\Programs\\Startup/i

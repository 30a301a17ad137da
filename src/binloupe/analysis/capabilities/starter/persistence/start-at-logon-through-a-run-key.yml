rule:
  meta:
    name: start at logon through a Run key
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
      - match: write to the registry
      - string: /\\CurrentVersion\\Run(Once)?\\?$/i

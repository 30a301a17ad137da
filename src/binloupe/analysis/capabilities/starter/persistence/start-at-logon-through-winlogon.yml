rule:
  meta:
    name: start at logon through Winlogon
    namespace: persistence
    authors:
      - binloupe
    scopes:
      static: function
      dynamic: unsupported
    att&ck:
      - Persistence::Boot or Logon Autostart Execution::Winlogon Helper DLL [T1547.004]
    binloupe/term: Winlogon persistence
    binloupe/severity: medium
  features:
    - and:
      - match: write to the registry
      - string: /\\CurrentVersion\\Winlogon/i
      - string: /^(Userinit|Shell)$/i

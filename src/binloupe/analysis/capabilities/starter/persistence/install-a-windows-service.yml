rule:
  meta:
    name: install a Windows service
    namespace: persistence
    authors:
      - binloupe
    scopes:
      static: function
      dynamic: unsupported
    att&ck:
      - Persistence::Create or Modify System Process::Windows Service [T1543.003]
    binloupe/term: service persistence
    binloupe/severity: low
  features:
    - api: CreateService

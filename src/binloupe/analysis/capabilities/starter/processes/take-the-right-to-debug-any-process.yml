rule:
  meta:
    name: take the right to debug any process
    namespace: processes
    authors:
      - binloupe
    scopes:
      static: function
      dynamic: unsupported
    att&ck:
      - Privilege Escalation::Access Token Manipulation [T1134]
    binloupe/term: SeDebugPrivilege
    binloupe/severity: low
  features:
    - and:
      - string: "SeDebugPrivilege"
      - or:
        - api: AdjustTokenPrivileges
        - api: LookupPrivilegeValue

rule:
  meta:
    name: ask for the rights of an administrator
    namespace: processes
    authors:
      - binloupe
    scopes:
      static: function
      dynamic: unsupported
    att&ck:
      - Privilege Escalation::Abuse Elevation Control Mechanism::Elevated Execution with Prompt [T1548.004]
    binloupe/term: privilege elevation
    binloupe/severity: low
  features:
    - or:
      - api: AuthorizationExecuteWithPrivileges
      - and:
        - or:
          - api: ShellExecute
          - api: ShellExecuteEx
        - string: "runas"

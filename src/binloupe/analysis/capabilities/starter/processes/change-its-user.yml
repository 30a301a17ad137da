rule:
  meta:
    name: change its user
    namespace: processes
    authors:
      - binloupe
    scopes:
      static: function
      dynamic: unsupported
    att&ck:
      - Privilege Escalation::Abuse Elevation Control Mechanism::Setuid and Setgid [T1548.001]
    binloupe/term: setuid
    binloupe/severity: info
  features:
    - or:
      - api: setuid
      - api: seteuid
      - api: setreuid
      - api: setresuid

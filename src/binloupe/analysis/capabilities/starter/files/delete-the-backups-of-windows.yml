rule:
  meta:
    name: delete the backups of Windows
    namespace: files
    authors:
      - binloupe
    scopes:
      static: function
      dynamic: unsupported
    att&ck:
      - Impact::Inhibit System Recovery [T1490]
    mbc:
      - Impact::Data Destruction [E1485]
    binloupe/term: shadow copy deletion
    binloupe/severity: high
  features:
    - and:
      - or:
        - match: start a program
        - match: run a shell command
      - or:
        - string: /vssadmin.{0,20}delete\s+shadows/i
        - string: /shadowcopy\s+delete/i
        - string: /wbadmin.{0,20}delete\s+catalog/i

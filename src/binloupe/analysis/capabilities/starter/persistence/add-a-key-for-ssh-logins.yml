rule:
  meta:
    name: add a key for SSH logins
    namespace: persistence
    authors:
      - binloupe
    scopes:
      static: function
      dynamic: unsupported
    att&ck:
      - Persistence::Account Manipulation::SSH Authorized Keys [T1098.004]
    binloupe/term: authorized_keys persistence
    binloupe/severity: medium
  features:
    - and:
      - or:
        - match: write to a file
        - and:
          - match: open or create a file
          - api: fprintf
        - match: copy or move a file
      - substring: ".ssh/authorized_keys"

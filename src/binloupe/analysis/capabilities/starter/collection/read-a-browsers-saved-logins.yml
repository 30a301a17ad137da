rule:
  meta:
    name: read a browser's saved logins
    namespace: collection
    authors:
      - binloupe
    scopes:
      static: function
      dynamic: unsupported
    att&ck:
      - Credential Access::Credentials from Password Stores::Credentials from Web Browsers [T1555.003]
    binloupe/term: browser credential theft
    binloupe/severity: medium
  features:
    - and:
      - or:
        - match: open or create a file
        - match: copy or move a file
        - api: sqlite3_open
        - api: sqlite3_open_v2
        - api: CryptUnprotectData
      - string: /[\\\/](Login Data|logins\.json|key4\.db)$/i

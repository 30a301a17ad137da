rule:
  meta:
    name: open a whole disk
    namespace: files
    authors:
      - binloupe
    scopes:
      static: function
      dynamic: unsupported
    att&ck:
      - Defense Evasion::Direct Volume Access [T1006]
    binloupe/term: raw disk access
    binloupe/severity: low
  features:
    - and:
      - match: open or create a file
      - or:
        - string: /^\\\\\.\\PhysicalDrive/i
        - string: /^\/dev\/(sd[a-z]|nvme\d+n\d+|rdisk\d+)$/i

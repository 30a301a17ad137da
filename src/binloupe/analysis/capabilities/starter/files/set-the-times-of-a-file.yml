rule:
  meta:
    name: set the times of a file
    namespace: files
    authors:
      - binloupe
    scopes:
      static: function
      dynamic: unsupported
    att&ck:
      - Defense Evasion::Indicator Removal::Timestomp [T1070.006]
    binloupe/term: timestomping
    binloupe/severity: info
  features:
    - or:
      - api: SetFileTime
      - api: utime
      - api: utimes
      - api: utimensat
      - api: futimens
      - api: futimes
      - api: System.IO.File::SetLastWriteTime
      - api: System.IO.File::SetCreationTime

rule:
  meta:
    name: change who may use a file
    namespace: files
    authors:
      - binloupe
    scopes:
      static: function
      dynamic: unsupported
    att&ck:
      - Defense Evasion::File and Directory Permissions Modification [T1222]
    mbc:
      - File System::Set File Attributes [C0050]
    binloupe/term: file permissions
    binloupe/severity: info
  features:
    - or:
      - api: SetFileSecurity
      - api: SetNamedSecurityInfo
      - api: chmod
      - api: fchmod
      - api: fchmodat
      - api: chown
      - api: fchown
      - api: lchown
      - api: fchownat

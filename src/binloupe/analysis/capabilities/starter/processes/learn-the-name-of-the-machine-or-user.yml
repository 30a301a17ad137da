rule:
  meta:
    name: learn the name of the machine or user
    namespace: processes
    authors:
      - binloupe
    scopes:
      static: function
      dynamic: unsupported
    att&ck:
      - Discovery::System Information Discovery [T1082]
      - Discovery::System Owner/User Discovery [T1033]
    mbc:
      - Discovery::System Information Discovery [E1082]
    binloupe/term: system information discovery
    binloupe/severity: info
  features:
    - or:
      - api: GetComputerName
      - api: GetComputerNameEx
      - api: GetUserName
      - api: gethostname
      - api: uname
      - api: getlogin
      - api: getlogin_r

rule:
  meta:
    name: list the drives
    namespace: files
    authors:
      - binloupe
    scopes:
      static: function
      dynamic: unsupported
    att&ck:
      - Discovery::System Information Discovery [T1082]
    mbc:
      - Discovery::System Information Discovery [E1082]
    binloupe/term: drive enumeration
    binloupe/severity: info
  features:
    - or:
      - api: GetLogicalDrives
      - api: GetLogicalDriveStrings
      - api: FindFirstVolume
      - api: getmntent
      - api: getmntinfo
      - api: getfsstat
      - api: System.IO.DriveInfo::GetDrives

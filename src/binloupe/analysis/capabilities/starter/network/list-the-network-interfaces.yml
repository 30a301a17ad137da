rule:
  meta:
    name: list the network interfaces
    namespace: network
    authors:
      - binloupe
    scopes:
      static: function
      dynamic: unsupported
    att&ck:
      - Discovery::System Network Configuration Discovery [T1016]
    binloupe/severity: info
  features:
    - or:
      - api: GetAdaptersInfo
      - api: GetAdaptersAddresses
      - api: getifaddrs
      - api: if_nameindex
      - api: System.Net.NetworkInformation.NetworkInterface::GetAllNetworkInterfaces

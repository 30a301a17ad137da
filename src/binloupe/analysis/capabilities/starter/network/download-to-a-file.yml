rule:
  meta:
    name: download to a file
    namespace: network
    authors:
      - binloupe
    scopes:
      static: function
      dynamic: unsupported
    att&ck:
      - Command and Control::Ingress Tool Transfer [T1105]
    mbc:
      - Communication::HTTP Communication::Download URL [C0002.006]
    binloupe/severity: low
  features:
    - or:
      - api: URLDownloadToFile
      - api: URLDownloadToCacheFile
      - api: System.Net.WebClient::DownloadFile
      - and:
        - or:
          - api: InternetReadFile
          - api: WinHttpReadData
        - match: write to a file

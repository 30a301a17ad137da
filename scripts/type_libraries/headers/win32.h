/* The Windows API, and the COM interfaces that programs use most. */
#define SECURITY_WIN32
#define __USE_MINGW_ANSI_STDIO 0
#define PSAPI_VERSION 1
#include <winsock2.h>
#include <ws2tcpip.h>
#include <windows.h>
#include <mswsock.h>
#include <mstcpip.h>
#include <iphlpapi.h>
#include <icmpapi.h>
#include <windns.h>
#include <wininet.h>
#include <winioctl.h>
#include <tlhelp32.h>
#include <psapi.h>
#include <dbghelp.h>
#include <delayimp.h>
#include <aclapi.h>
#include <sddl.h>
#include <ntsecapi.h>
#include <security.h>
#include <schannel.h>
#include <wincred.h>
#include <wintrust.h>
#include <softpub.h>
#include <mscat.h>
#include <bcrypt.h>
#include <ncrypt.h>
#include <userenv.h>
#include <wtsapi32.h>
#include <lm.h>
#include <dsgetdc.h>
#include <ntdsapi.h>
#include <setupapi.h>
#include <cfgmgr32.h>
#include <commctrl.h>
#include <richedit.h>
#include <uxtheme.h>
#include <dwmapi.h>
#include <shlobj.h>
#include <shlwapi.h>
#include <pathcch.h>
#include <powrprof.h>
#include <pdh.h>
#include <evntrace.h>
#include <evntcons.h>
#include <evntprov.h>
#include <winevt.h>
#include <restartmanager.h>
#include <compressapi.h>
#include <fltuser.h>
#include <virtdisk.h>
#include <msi.h>
#include <msiquery.h>
#include <wlanapi.h>
#include <vfw.h>
#include <olectl.h>
#include <comcat.h>
#include <dispex.h>
#include <activscp.h>
#include <exdisp.h>
#include <mscoree.h>
#include <msxml2.h>
#include <wbemidl.h>
#include <taskschd.h>
#include <mstask.h>
#include <bits.h>
#include <netfw.h>
#include <iads.h>
#include <adshlp.h>
#include <oleacc.h>
#include <propvarutil.h>
#include <roapi.h>
#include <winstring.h>
#include <mmdeviceapi.h>
#include <audioclient.h>
#include <wincodec.h>
#include <d3d9.h>
#include <d3d11.h>
#include <dxgi1_2.h>
#include <dsound.h>
#include <dinput.h>
#include <xinput.h>
#include <GL/gl.h>

BOOL WINAPI DllMain(HINSTANCE hinstDLL, DWORD fdwReason, LPVOID lpvReserved);
int WINAPIV wsprintfA(LPSTR buffer, LPCSTR format, ...);
int WINAPIV wsprintfW(LPWSTR buffer, LPCWSTR format, ...);

/* In C these are macros, but people write them as types. */
#undef REFGUID
#undef REFIID
#undef REFCLSID
typedef const GUID *REFGUID;
typedef const IID *REFIID;
typedef const CLSID *REFCLSID;

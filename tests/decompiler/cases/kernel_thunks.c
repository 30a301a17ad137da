long add(long a,long b){return a+b*3;}
struct ops{long(*f)(long);}; extern long _copy_from_user(void*,const void*,unsigned long);
long ioctl_(struct ops*o,unsigned cmd,long arg){char b[32]; if(cmd!=0x1337) return -22; if(_copy_from_user(b,(void*)arg,64)) return -14; return o->f(arg)+1;}

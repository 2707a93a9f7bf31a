/* Tells whose code a file of a bundle is. PyInstaller and its kin strip the folders from file
 * names, so only the name of the top-level module is left to go by. One that is not listed here
 * counts as the user's own. */
#include <string.h>

#include "interpreter.h"

/* The standard library's modules that are written in Python, and in which threads wait or work. */
static const char standard_modules[] =
    " BaseHTTPServer Queue SimpleHTTPServer SimpleXMLRPCServer SocketServer _pyio _threading_local"
    " _weakrefset abc argparse asynchat asyncio asyncore atexit base64 bz2 cmd codecs collections"
    " concurrent configparser contextlib copy csv ctypes dataclasses datetime dbm decimal email"
    " encodings enum fileinput fnmatch ftplib functools getpass glob gzip hashlib heapq http "
    "httplib"
    " imaplib importlib inspect json linecache logging lzma mailbox multiprocessing os pathlib "
    "pickle"
    " poplib posixpath pty queue random re runpy sched selectors shelve shutil signal smtplib "
    "socket"
    " socketserver sqlite3 sre_compile sre_parse ssl subprocess tarfile telnetlib tempfile "
    "threading"
    " tkinter traceback typing unittest urllib urllib2 uuid warnings weakref wsgiref xml xmlrpc"
    " xmlrpclib zipfile zipimport ";

/* The libraries whose waits lwpstack knows, those that they rest on, and PyInstaller's own loader.
 */
static const char library_modules[] =
    " PyInstaller aiohttp amqp anyio billiard boto3 botocore celery click dask deepspeed "
    "distributed"
    " django eventlet fastapi filelock flask gevent greenlet grpc gunicorn h11 horovod httpcore "
    "httpx"
    " kombu numpy pandas psycopg psycopg2 psycopg_pool pyimod02_importers pymysql ray redis "
    "requests"
    " sqlalchemy starlette tensorflow torch tornado trio twisted urllib3 uvicorn uvloop waitress"
    " werkzeug zmq ";

enum origin bundle_origin_of(const char *file)
{
    char word[64];
    snprintf(word, sizeof(word), " %.*s ", (int)strcspn(file, "/. "), file);
    if (strstr(standard_modules, word))
        return STANDARD_PYTHON;
    return strstr(library_modules, word) ? PACKAGE_PYTHON : origin_guess(file);
}

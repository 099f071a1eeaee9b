"""HDFS and the settings of S3A, from the jars that scripts/test-integration installs."""

import json
import subprocess
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

from tests.cluster.subprocess_runner import FAST_STARTUP_JVM_OPTIONS
from tests.warehouse.servers import ACCESS_KEY, REGION, SECRET_KEY, Server, find_free_ports

TOOLS_DIRECTORY = Path(__file__).parents[2] / ".tools"

_ADDRESS_SETTINGS = [
    "dfs.namenode.rpc-address",
    "dfs.namenode.http-address",
    "dfs.datanode.address",
    "dfs.datanode.http.address",
    "dfs.datanode.ipc.address",
]
_LOG_SETTINGS = """log4j.rootLogger=INFO,console
log4j.appender.console=org.apache.log4j.ConsoleAppender
log4j.appender.console.layout=org.apache.log4j.SimpleLayout
"""


class HdfsCluster:
    """A formatted NameNode and one DataNode under `directory`. Neither is started yet."""

    def __init__(self, directory):
        ports = find_free_ports(len(_ADDRESS_SETTINGS))
        self._addresses = {
            name: f"127.0.0.1:{port}" for name, port in zip(_ADDRESS_SETTINGS, ports, strict=True)
        }
        self.uri = f"hdfs://{self._addresses['dfs.namenode.rpc-address']}"
        settings = self._addresses | {
            "fs.defaultFS": self.uri,
            "hadoop.tmp.dir": directory,
            "dfs.datanode.hostname": "127.0.0.1",
            "dfs.heartbeat.interval": 1,
            "dfs.namenode.safemode.extension": 0,
        }
        properties = "".join(
            f"<property><name>{k}</name><value>{v}</value></property>" for k, v in settings.items()
        )
        (directory / "core-site.xml").write_text(f"<configuration>{properties}</configuration>")
        (directory / "hdfs-site.xml").write_text(f"<configuration>{properties}</configuration>")
        (directory / "log4j.properties").write_text(_LOG_SETTINGS)
        jar_directory = TOOLS_DIRECTORY / "hdfs"
        java = [
            *("java", "-Xmx256m", *FAST_STARTUP_JVM_OPTIONS.split(), "-Djava.net.preferIPv4Stack=true"),
            *("--add-opens", "java.base/java.lang=ALL-UNNAMED"),
            *("-cp", f"{directory}:{jar_directory}:{jar_directory}/*:/usr/share/java/log4j-1.2.jar"),
        ]
        name_node = [*java, "org.apache.hadoop.hdfs.server.namenode.NameNode"]
        subprocess.run([*name_node, "-format"], check=True, timeout=180, cwd=directory)
        self.name_node = Server(name_node, directory / "namenode.log", lambda: self._fetch_status("NameNode"))
        self.data_node = Server(
            [*java, "org.apache.hadoop.hdfs.server.datanode.DataNode"],
            directory / "datanode.log",
            lambda: "RUNNING" in self._fetch_status("DataNode").get("BPServiceActorInfo", ""),
        )

    def is_writable(self):
        status = self._fetch_status("NameNode")
        return not status["Safemode"] and status["LiveNodes"] != "{}"

    def _fetch_status(self, service):
        setting = "dfs.namenode.http-address" if service == "NameNode" else "dfs.datanode.http.address"
        url = f"http://{self._addresses[setting]}/jmx?qry=Hadoop:service={service},name={service}Info"
        with build_opener(ProxyHandler({})).open(url, timeout=10) as response:
            return next(iter(json.load(response)["beans"]), {})


def create_hadoop_settings(s3_server):
    """Return the Spark settings that confine S3A to `s3_server`, and make every client give up quickly."""
    settings = {
        "fs.s3a.endpoint": s3_server.endpoint,
        "fs.s3a.endpoint.region": REGION,
        "fs.s3a.access.key": ACCESS_KEY,
        "fs.s3a.secret.key": SECRET_KEY,
        "fs.s3a.aws.credentials.provider": "org.apache.hadoop.fs.s3a.SimpleAWSCredentialsProvider",
        "fs.s3a.path.style.access": "true",
        "fs.s3a.connection.ssl.enabled": "false",
        # This version of S3A cannot parse the units in the defaults of Spark's Hadoop.
        "fs.s3a.connection.establish.timeout": "5000",
        "fs.s3a.connection.timeout": "60000",
        "fs.s3a.connection.request.timeout": "0",
        "fs.s3a.threads.keepalivetime": "60",
        "fs.s3a.multipart.purge.age": "86400",
        "fs.s3a.attempts.maximum": "0",
        "fs.s3a.retry.limit": "1",
        "fs.s3a.retry.interval": "10ms",
        "dfs.replication": "1",
        "dfs.client.retry.window.base": "10",
        "ipc.client.connect.max.retries": "0",
    }
    return {f"spark.hadoop.{name}": value for name, value in settings.items()} | {
        "spark.driver.extraClassPath": f"{TOOLS_DIRECTORY}/s3a/*",
        "spark.driver.memory": "768m",
    }

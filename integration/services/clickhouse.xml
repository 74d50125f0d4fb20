<clickhouse>
    <logger>
        <level>debug</level>
        <log>$DIR/server.log</log>
        <console>0</console>
        <async>0</async>
    </logger>
    <users_config>$DIR/users.xml</users_config>
    <!-- A reloaded table waits this long for the broker to forget its last consumer. -->
    <kafka><session_timeout_ms>6000</session_timeout_ms></kafka>
    <remote_servers>
        <main>$SHARDS</main>
    </remote_servers>
</clickhouse>

from compilehub.testing import BackendConformance


class TestAcme(BackendConformance):
    backend = "acme"
